"""The `.kora` language: text to IR and back."""
