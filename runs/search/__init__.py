"""Finds runs and approvals by their words, although their text is encrypted.

`words` splits and folds text, `contents` says which parts of an event are searched, `indexing` stores their keyed
hashes, `queries` builds the filters, and `excerpts` shows why something matched.
"""
