"""What `corepy up` is asked for: by flags, by the project's file, or by an earlier run."""
