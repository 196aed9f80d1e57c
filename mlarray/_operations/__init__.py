"""Operations on Views: dispatch to the backend, copying, indexing and the stored format."""
