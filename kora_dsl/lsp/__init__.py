"""The language server: what an editor shows while someone writes a spec or reads a model."""
