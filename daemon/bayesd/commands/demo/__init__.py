"""`bayesd demo`: the real daemon, on an embedded broker, with generated support tickets."""
