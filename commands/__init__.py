"""What people type: one application, in `app`, whose commands print through `terminal`."""
