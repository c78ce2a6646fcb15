add_library(cgc_format STATIC)
cgc_add_folders(cgc_format format)
