"""Files and folders as documents to ingest. PDF, DOCX and HTML become Markdown."""

from sembus._files.documents.reading import Documents, read_documents

__all__ = ["Documents", "read_documents"]
