"""The Redshift destination: publishes the warehouse's tables through S3 and COPY."""
