"""The stages of the PDF reader. They import NumPy and PDFium, so the reader imports them on first use."""
