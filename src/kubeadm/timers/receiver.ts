import { Failure, lines, type Script, sh, wordsIn } from "../../base";
import { NOTICE } from "../../files/managed";
import { TIMER_RECORDS } from "../../files/places";
import { placeFile, placeText } from "../../host/records";
import { addUser } from "../../host/users";
import type { BackupSettings, TimerSettings } from "../../render/timers";
import { PRELUDE } from "../../ssh/connection";
import type { Shell } from "../../ssh/shell";
import { COPY_ALIAS, COPY_KEY, COPY_KNOWN_HOSTS, RECEIVER, STORE_FUNCTION } from "./backup";

// The machine that gets the copies. A control plane's key can add a backup to its own folder there, and can read nothing.

const HOME = `/usr/local/lib/${RECEIVER}`;
const SCRIPT = `${HOME}/receive.sh`;
const AUTHORIZED_KEYS = `${HOME}/.ssh/authorized_keys`;
/** A file for each cluster, since several may share the machine. */
const KEYS = `${HOME}/keys`;

/** Its arguments are the folder, and how many backups to keep in it. */
export const RECEIVE = lines(
  PRELUDE,
  STORE_FUNCTION,
  sh`stamp=\${SSH_ORIGINAL_COMMAND%% *} sum=\${SSH_ORIGINAL_COMMAND#* }
case $stamp in '' | *[!0-9TZ]*) echo "this login only takes backups"; exit 1 ;; esac
exec 9> "$1/.lock"; flock -w 600 9; trap 'rm -f "$1/.new"' EXIT
cat > "$1/.new"
[ "$(sha256sum < "$1/.new")" = "$sum  -" ] || { echo "it arrived damaged"; exit 1; }
store "$1/.new" "$1" "$stamp" "$2"
sum=$(sha256sum < "$1/$stored_as"); echo "stored \${sum%% *}"`,
);

/** Sites that were made from one template share their name. */
const folderName = ({ cluster, identity }: TimerSettings): string => `${cluster}-${identity.slice(-8)}`;
const keysFile = (settings: TimerSettings): string => `${KEYS}/${folderName(settings)}`;
const JOIN_KEYS = placeFile(AUTHORIZED_KEYS, "644", "root", sh`find ${KEYS} -type f ! -name '.*' -exec cat {} +`);

/** Its private half never leaves the control plane. */
async function publicKeyOf(controlPlane: Shell): Promise<string> {
  const script = sh`mkdir -p ${TIMER_RECORDS}
[ -s ${COPY_KEY} ] || { rm -f ${COPY_KEY}; ssh-keygen -q -t ecdsa -N '' -C '' -f ${COPY_KEY} > /dev/null; sync ${COPY_KEY}; }
ssh-keygen -y -f ${COPY_KEY}`;
  const key = /^[\w-]+ [\w+/=]+/.exec(await controlPlane.run("make a key for sending its backups", script))?.[0];
  if (key) return key;
  throw new Failure(`${controlPlane.name}: ${COPY_KEY} is damaged`, undefined, "remove it, and run pulumi up again");
}

async function hostKeysOf(receiver: Shell): Promise<string[]> {
  const script = sh`{ sshd -T 2> /dev/null | sed -n 's/^hostkey //p'; printf '%s\n' /etc/ssh/ssh_host_*_key; } | sort -u | while read -r file; do
  ssh-keygen -y -f "$file" 2> /dev/null || cat "$file.pub" 2> /dev/null || true
done`;
  const keys = (await receiver.run("read its host keys", script)).match(/^[\w@.-]+ AAAA[\w+/=]+/gm) ?? [];
  if (keys.length > 0) return [...keys];
  throw new Failure(
    `${receiver.name}: cannot read its host keys`,
    "sshd names none",
    "use a machine that runs OpenSSH",
  );
}

/** `controlPlanes` are those that answer. One that does not keeps its key there, as long as it is listed. */
export async function setUpReceiver(
  receiver: Shell,
  controlPlanes: Shell[],
  settings: TimerSettings,
  { keep, copyTo }: BackupSettings,
): Promise<void> {
  const base = `${copyTo?.folder.replace(/\/$/, "")}/${folderName(settings)}`;
  const knownHosts = (await hostKeysOf(receiver)).map((key) => `${COPY_ALIAS} ${key}\n`).join("");
  const earlier = await receiver.run("read the keys for backups", sh`cat ${keysFile(settings)} 2> /dev/null || true`);
  const keyOf = async (name: string): Promise<string | undefined> => {
    const connection = controlPlanes.find((each) => each.name === name);
    if (connection) return publicKeyOf(connection);
    const words = earlier
      .split("\n")
      .map(wordsIn)
      .find((each) => each.at(-1) === name);
    return words?.slice(-3, -1).join(" ");
  };
  const entries = await Promise.all(
    settings.controlPlanes.map(async ({ name }) => {
      const key = await keyOf(name);
      return key ? `restrict,command="/bin/sh ${SCRIPT} ${base}/${name} ${keep}" ${key} ${name}\n` : "";
    }),
  );
  const folders = settings.controlPlanes.map(({ name }) => `${base}/${name}`);
  await receiver.run(
    "set it up for the copies of backups",
    lines(
      addUser(RECEIVER, "Airlock backups", HOME),
      sh`(umask 022; mkdir -p ${base}); install -d -m 700 -o ${RECEIVER} ${folders}`,
      placeText(SCRIPT, `${NOTICE}${RECEIVE.text}\n`, "644"),
      placeText(keysFile(settings), entries.join(""), "644"),
      JOIN_KEYS,
    ),
  );
  for (const each of controlPlanes)
    await each.run("note the host keys of the machine for its backups", placeText(COPY_KNOWN_HOSTS, knownHosts));
}

/** The copies stay, and so does the user who owns them. */
export const revokeSenders = (settings: TimerSettings): Script =>
  sh`if [ -d ${KEYS} ]; then rm -f ${keysFile(settings)}
if rmdir ${KEYS} 2> /dev/null; then rm -rf ${HOME}; else ${JOIN_KEYS}; fi; fi
if grep -qsF ${`/${folderName(settings)}/`} ${AUTHORIZED_KEYS}; then echo "their keys are still in" ${AUTHORIZED_KEYS} >&2; exit 1; fi`;
