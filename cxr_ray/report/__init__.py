"""What people read: figures, saliency, pages and tables."""
