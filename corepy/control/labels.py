"""The labels that corepy gives a meaning on DNSRecord and DNSFault objects."""

MADE_BY = "corepy.test/made-by"
LEASE_SECONDS = "corepy.test/lease-seconds"
"""The servers delete the object once its RENEWAL has stayed the same for so long."""
RENEWAL = "corepy.test/renewal"
