"""The page: `corepy report -o html` embeds its data, and `corepy ui` fetches the same."""
