FROM busybox:1.37
CMD ["httpd", "-f", "-p", "8080"]
