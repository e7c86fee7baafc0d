"""The OpenAPI document: FastAPI's own, with what the routes read for themselves and what the models take."""
