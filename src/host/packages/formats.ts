import { lines, type Script, sh } from "../../base";

// Scripts for the package files in `"$@"`.

/** Starts each line of a read-back, to tell it from what the package manager says. */
const MARK = "airlock-package";

/** A package file, against what the host's package database has. */
export interface PackageState {
  name: string;
  wanted: string;
  /** `later` if the host has a later version. `absent` covers an older one, and one that is only half installed. */
  state: "installed" | "later" | "absent";
  found: string;
}

const READ_DEBS = sh`for file; do
  name=$(dpkg-deb -f "$file" Package); wanted=$(dpkg-deb -f "$file" Version); state=absent
  found=$(dpkg-query -W -f '\${db:Status-Status} \${Version}' "$name:$(dpkg-deb -f "$file" Architecture)" 2>/dev/null) ||
    found=$(dpkg-query -W -f '\${db:Status-Status} \${Version}' "$name" 2>/dev/null) || true
  case $found in "installed "*)
    found=\${found#* }
    if dpkg --compare-versions "$found" eq "$wanted"; then state=installed
    elif dpkg --compare-versions "$found" gt "$wanted"; then state=later; fi ;;
  esac
  echo ${MARK} "$name $wanted $state $found"
done`;

const READ_RPMS = sh`for file; do
  name=$(rpm -qp --qf '%{NAME}' "$file" 2>/dev/null); wanted=$(rpm -qp --qf '%{VERSION}-%{RELEASE}' "$file" 2>/dev/null)
  found=$(rpm -q --qf '%{VERSION}-%{RELEASE} ' "$name") || found=
  case " $found" in
    *" $wanted "*) state=installed ;;
    *) if rpm --upgrade --test --nodeps "$file" 2>&1 | grep -q 'which is newer than'; then state=later; else state=absent; fi ;;
  esac
  echo ${MARK} "$name $wanted $state $found"
done`;

/**
 * `rpm --upgrade` would remove the running kernel with its modules, and leave nothing to boot if the new one fails.
 * So kernels are installed beside it, as dnf and zypper do. Either half may need the other, so rpm is asked which is first.
 */
function besideOldKernels(upgrade: Script): Script {
  return sh`kernels=
for file; do
  shift
  if ! rpm -qp --provides "$file" 2>/dev/null | grep -Eq '^(installonlypkg|multiversion)[(]kernel'; then set -- "$@" "$file"
  elif ! rpm --upgrade --test --nodeps "$file" 2>&1 | grep -q 'already installed'; then kernels="$kernels $file"; fi
done
if [ -n "$kernels" ] && echo "$kernels" | xargs rpm --install --test > /dev/null 2>&1; then
  echo "$kernels" | xargs rpm --install; kernels=
fi
(${upgrade}
)
[ -z "$kernels" ] || echo "$kernels" | xargs rpm --install`;
}

/** Installs with the system's own `install`, and then prints what `statesIn` reads. */
export function installAndReadBack({ extension, install }: { extension: string; install: Script }): Script {
  if (extension === ".deb") return lines(install, READ_DEBS);
  return lines(sh`(${besideOldKernels(install)})`, READ_RPMS);
}

export function statesIn(log: string): PackageState[] {
  return [...log.matchAll(new RegExp(`^${MARK} (\\S+) (\\S+) (installed|later|absent) ?(.*)$`, "gm"))].map(
    ([, name = "", wanted = "", state, found = ""]) => ({
      name,
      wanted,
      state: state as PackageState["state"],
      found: found.trim(),
    }),
  );
}
