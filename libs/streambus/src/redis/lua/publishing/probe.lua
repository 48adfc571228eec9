#!lua
-- Test whether Redis accepts writes, without writing: a full Redis or a replica refuses any script without flags.
-- KEYS[1]  a key on the server in question
-- Returns  1
return 1
