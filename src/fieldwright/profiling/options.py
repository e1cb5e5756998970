"""The choices that `fieldwright profile` offers. Its help needs them, and nothing else."""

#: How many hot spots a table lists.
TOP = 20
#: The formats of a report, with their files' endings. An ending stands for its first format.
FORMATS = {"html": ".html", "markdown": ".md", "speedscope": ".json", "perfetto": ".json"}
#: The files in presets/, which sort functions into categories.
PRESETS = ("fieldwright", "grid", "amss-ncku")
