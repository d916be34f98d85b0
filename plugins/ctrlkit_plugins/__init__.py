"""The built-in components. They use the core's public names only, as any plugin does."""
