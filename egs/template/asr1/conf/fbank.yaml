sample-rate: 16000 # 8000 for telephone speech
n-mels: 40
