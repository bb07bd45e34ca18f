"""Put corepy in the place of a cluster's CoreDNS, and take it out again."""
