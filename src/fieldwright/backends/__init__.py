"""Back ends: each turns a graph into something that runs. None knows any physics."""
