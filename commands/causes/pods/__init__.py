"""Why a Service does not publish a pod, or has none."""
