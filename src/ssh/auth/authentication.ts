import type { AnyAuthMethod, AuthHandlerMiddleware, Client } from "ssh2";
import { Failure, messageOf } from "../../base";
import { Unreachable } from "../host";
import type { Target } from "../target";
import { Identities, type Identity } from "./identities";

/** Gives ssh2 one way to log in after the other, and says what was tried. */
export class Authentication {
  private readonly tried: Identity[] = [];
  private isClosed = false;

  private constructor(
    private readonly target: Target,
    private readonly notes: Set<string>,
    private readonly rest: AsyncGenerator<Identity>,
    private readonly first: Identity,
  ) {}

  /** Fails, before any connection is made, if there is no way to log in. */
  static async prepare(target: Target, client: Client): Promise<Authentication> {
    const identities = new Identities(target, client);
    const rest = identities.inOrder();
    const first = await rest.next();
    if (first.done) throw identities.lack();
    const authentication = new Authentication(target, identities.notes, rest, first.value);
    client.once("close", () => {
      authentication.isClosed = true;
    });
    return authentication;
  }

  readonly next: AuthHandlerMiddleware = (_left, _isPartial, attempt) => {
    this.following()
      .catch((error: unknown) => void this.note(error instanceof Failure ? error.summary : messageOf(error)))
      // ssh2 takes `false` for the end, which its types leave out.
      .then((identity) => this.isClosed || attempt((identity?.method ?? false) as AnyAuthMethod));
  };

  note(text: string): void {
    this.notes.add(text);
  }

  /** `isCutOff` is whether sshd hung up after its `MaxAuthTries`. */
  refusal(isCutOff: boolean): Unreachable {
    const { name, user, host, password } = this.target;
    const labels = [...new Set(this.tried.map(({ label }) => label))].join(" or ");
    const limit = isCutOff ? `, and hung up after ${this.tried.length} tries` : "";
    const notes = this.notes.size > 0 ? ` (${[...this.notes].join("; ")})` : "";
    const fixes = [
      password
        ? "check the user and the password"
        : "check the user, and that the public key is in that user's ~/.ssh/authorized_keys",
      this.tried.some(({ isCertificate }) => isCertificate) &&
        "a certificate must be valid now, name the user, and come from a CA in sshd's TrustedUserCAKeys",
      isCutOff && !password && "to offer the right key first, set ssh.privateKeyFile or IdentityFile to its .pub file",
    ];
    return new Unreachable(
      `${name}: the login as ${user} at ${host} was refused`,
      `the server did not accept ${labels}${limit}${notes}`,
      fixes.filter(Boolean).join("; "),
    );
  }

  private async following(): Promise<Identity | undefined> {
    const isRepeat = ({ offered }: Identity): boolean =>
      this.tried.some((each) => offered && each.offered?.equals(offered));
    let identity: Identity | undefined = this.tried.length === 0 ? this.first : undefined;
    while (!identity || isRepeat(identity)) {
      const { done, value } = await this.rest.next();
      if (done) return undefined;
      identity = value;
    }
    this.tried.push(identity);
    return identity;
  }
}
