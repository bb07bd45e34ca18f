"""DNSRecord and DNSFault objects: from the cluster to rules, and their status back."""
