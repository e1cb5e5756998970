"""Arrays on a device, and their copies of other ranks' sites. Nothing here launches a kernel."""
