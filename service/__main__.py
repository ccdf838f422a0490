"""`python -m service FD`: serve the API on a listening socket that the `tightfold` command has opened."""

import gc
import socket
import sys

if __name__ == "__main__":
    gc.disable()  # importing makes no garbage, and looking for it takes a fifth of the time
    from service.server import serve

    gc.freeze()
    gc.enable()
    serve(socket.socket(fileno=int(sys.argv[1])))
