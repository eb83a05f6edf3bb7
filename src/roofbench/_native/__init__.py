"""The one extension module, `core`. It is private: the layers above give it a Python face."""
