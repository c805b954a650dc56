# Characters suit every script. For subwords: --unit unigram --nbpe 500
unit: char
