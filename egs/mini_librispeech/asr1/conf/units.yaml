unit: char
