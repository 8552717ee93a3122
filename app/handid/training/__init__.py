"""Generated hands, and the fitting of what ships in models/. Only this package imports torch."""
