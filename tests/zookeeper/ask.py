"""ask.py HOST:PORT REQUEST...: sends each of zkwire.py's requests, and prints the reply."""
import sys

import zkwire as zk


def main() -> None:
    client = zk.Client(sys.argv[1])
    for text in sys.argv[2:]:
        request = eval(text, vars(zk))
        reply = client.ask(request)
        if reply.error:
            print("error", reply.error)
        elif request.opcode in (4, 6):
            print(reply.value[0])
        elif request.opcode in (1, 8, 104):
            print(reply.value)
    client.do(zk.CLOSE)


if __name__ == "__main__":
    main()
