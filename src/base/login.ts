/** For a registry. */
export interface Login {
  /** The login's name. */
  username: string;
  /** Always stored as a secret. */
  password: string;
}

export function basicCredentials({ username, password }: Login): string {
  return Buffer.from(`${username}:${password}`).toString("base64");
}
