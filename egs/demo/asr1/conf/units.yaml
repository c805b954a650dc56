unit: word
