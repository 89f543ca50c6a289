import { randomUUID } from "node:crypto";
import { type Script, sh } from "../../base";
import { RUN } from "../../files/places";
import { IS_SELINUX_OFF } from "../../render/selinux";

const PYTHON_RELAY = `import os, socket, sys, threading
runtime = socket.socket(socket.AF_UNIX)
runtime.connect(sys.argv[1])
def send():
    try:
        for data in iter(lambda: os.read(0, 65536), b""): runtime.sendall(data)
    finally: os._exit(0)
threading.Thread(target=send, daemon=True).start()
for data in iter(lambda: runtime.recv(65536), b""):
    sys.stdout.buffer.write(data)
    sys.stdout.buffer.flush()
os._exit(0)`;

const PERL_COPY = "syswrite STDOUT, $_ while sysread STDIN, $_, 65536";

/**
 * With uutils, `cat` can hang for ever between a socket and a pipe, and an older `dd` holds back what follows the last
 * newline. Debian and Ubuntu, which ship uutils, always have Perl.
 */
const COPY = sh`(if dd --version | grep -F '(coreutils)' > /dev/null || ! command -v perl > /dev/null; then exec dd bs=65536 status=none; fi; exec perl -e ${PERL_COPY})`;

/**
 * Joins the script's input and output to a socket. A shell cannot open one, but systemd opens it for a unit. SELinux
 * does not let systemd do that, so there it is left to Python, which the tools of SELinux are written in.
 */
export function bridge(socket: string): Script {
  const folder = `${RUN}/cri-${randomUUID()}`;
  const [input, output] = [`${folder}/in`, `${folder}/out`];
  const relay = sh`exec 3<&0; ${COPY} <&3 > ${output} & ${COPY} < ${input}`;
  return sh`[ -S ${socket} ] || { echo "the runtime has no socket at" ${socket} >&2; exit 1; }
${IS_SELINUX_OFF} || for python in python3 /usr/libexec/platform-python; do
  ! command -v "$python" > /dev/null || exec "$python" -I -c ${PYTHON_RELAY} ${socket}
done
mkdir -p ${folder}; trap 'rm -rf ${folder}' EXIT; mkfifo ${input} ${output}
systemd-run --quiet --collect -p ${`StandardInput=file:${socket}`} -p ${`StandardOutput=file:${socket}`} -p StandardError=null /bin/sh -c ${relay.text}
exec 3<&0; ${COPY} <&3 > ${input} 2>/dev/null &
${COPY} < ${output}`;
}
