"""The only code that knows Celery, kombu and billiard."""
