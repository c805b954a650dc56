n-mels: 80
compress: true # a quarter of the disk space
