"""A back end, and a client that never stops asking, for load-balancer.bats."""

import http.client
import http.server
import os
import sys
import time


def serve(name: str, port: int) -> None:
    """Answers with its name, once the file NAME.ready exists. SIGTERM ends it at once."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            self.send_response(200)
            self.end_headers()
            self.wfile.write(name.encode())

        def log_message(self, format: str, *args: object) -> None:
            pass

    with open(f"{name}.pid", "w") as file:
        print(os.getpid(), file=file)
    while not os.path.exists(f"{name}.ready"):
        time.sleep(0.02)
    http.server.ThreadingHTTPServer(("127.0.0.1", port), Handler).serve_forever()


def ask(port: int) -> None:
    """Prints a line for each request: the status and the back end, or the error."""
    while True:
        connection = http.client.HTTPConnection("127.0.0.1", port, timeout=20)
        try:
            connection.request("GET", "/")
            response = connection.getresponse()
            print(response.status, response.read()[:8].decode().strip(), flush=True)
        except (OSError, http.client.HTTPException) as error:
            print("failed:", repr(error), flush=True)
        connection.close()
        time.sleep(0.01)


if sys.argv[1] == "serve":
    serve(sys.argv[2], int(sys.argv[3]))
else:
    ask(int(sys.argv[2]))
