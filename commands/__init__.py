"""What people type. Each command registers under the entry point `corepy.commands`."""
