"""Keep a site's acquisition funnel in the warehouse."""
