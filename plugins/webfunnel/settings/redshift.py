"""The `redshift` section of the settings. Its values reach SQL, so each must match a strict pattern."""

from pydantic import Field

from webfunnel.settings.validation import Section


class RedshiftSettings(Section):
    bucket: str = Field(
        pattern=r"^[a-z0-9][a-z0-9.-]{1,61}[a-z0-9]$", description="Give an S3 bucket's name, without s3:// or a path."
    )
    prefix: str = Field(
        "webfunnel",
        pattern=r"^([A-Za-z0-9_=-][A-Za-z0-9_.=-]*/?)+$",
        max_length=500,
        description="Give a prefix in the bucket, of letters, digits and _ . = -, such as staging/webfunnel.",
    )
    iam_role: str = Field(
        "default",
        pattern=r"^(default|(arn:aws[a-z-]*:iam::[0-9]{12}:role/[A-Za-z0-9+=,.@_/-]+,?)+)$",
        description="Give the ARN of a role that the cluster has, or default.",
    )
    region: str | None = Field(
        None, pattern=r"^[a-z]{2,4}(-[a-z]+)+-[0-9]+$", description="Give the bucket's region, such as eu-west-1."
    )
    cluster_schema: str = Field(
        "webfunnel",
        alias="schema",
        pattern=r"^[a-z_][a-z0-9_]{0,62}$",
        description="Use lower-case letters, digits and underscores.",
    )
