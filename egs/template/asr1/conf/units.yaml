unit: char # or word, bpe or unigram
