"""What is checked on this machine before the cluster is changed."""
