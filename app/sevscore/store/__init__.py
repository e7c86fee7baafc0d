"""The store of answers, histories and outcomes, in SQLite or PostgreSQL. It holds patient data."""
