"""What is stored: PostgreSQL tables, their encryption, and the search index that mirrors them."""
