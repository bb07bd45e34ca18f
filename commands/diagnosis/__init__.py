"""Why a cluster name does not resolve: in a reply, in `corepy explain` and in `corepy lint`."""
