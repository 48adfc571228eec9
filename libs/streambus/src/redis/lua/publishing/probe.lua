#!lua
-- Nothing. Redis refuses a script without flags wherever it would refuse a write: when it is full, or a replica.
-- KEYS[1]  a key on the server in question
-- Returns  1
return 1
