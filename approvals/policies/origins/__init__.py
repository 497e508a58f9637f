"""Where each value in a call's arguments came from, for `origin.NAME` in a condition and for the approval's page.

`sources` lists what a run had been given and had read, `comparing` says whether a text holds a value, and `tracing`
decides which text vouches for it. All of it is worked out from the journal, so a replay gives the same answer.
"""
