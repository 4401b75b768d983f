"""`gridstride.autotune`, a decorator that tunes a kernel or a function on its first call.

A pick is the configuration that was chosen for one value of the key. The modules that find a saved
pick import very little, so that a process which has nothing to tune starts quickly.
"""
