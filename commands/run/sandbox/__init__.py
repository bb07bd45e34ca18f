"""The namespaces, the network and the server that `corepy run` gives a command."""
