// A real OpenID provider, whose ID tokens a test can spoil. They stay properly signed.

import { generateKeyPairSync, sign } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";
import Provider from "oidc-provider";

export async function listening() {
  const server = createServer();
  await once(server.listen(0, "127.0.0.1").unref(), "listening");
  return { server, address: `127.0.0.1:${/** @type {import("node:net").AddressInfo} */ (server.address()).port}` };
}

/** Anyone may sign in. A login such as `kim+soc` is in the group `soc`. @param {string} callback */
export async function startProvider(callback) {
  const { server, address } = await listening();
  const { privateKey } = generateKeyPairSync("rsa", { modulusLength: 2048 });
  const identity = { issuer: `http://${address}`, spoil: /** @type {object} */ ({}), stop: () => server.close().closeAllConnections() };
  const provider = new Provider(identity.issuer, {
    clients: [{ client_id: "triage", client_secret: "a-secret", redirect_uris: [callback] }],
    jwks: { keys: [privateKey.export({ format: "jwk" })] },
    pkce: { required: () => true },
    claims: { email: ["email"], profile: ["groups"] },
    findAccount: (_, sub) => ({ accountId: sub, claims: () => ({ sub, email: `${sub.split("+")[0]}@example.com`, groups: sub.split("+").slice(1) }) }),
  });
  provider.use(async (context, next) => {
    await next();
    const reply = /** @type {{id_token?: string} | undefined} */ (context.body);
    const [header, payload = ""] = reply?.id_token?.split(".") ?? [];
    if (!reply || !header) return;
    const claims = { ...JSON.parse(Buffer.from(payload, "base64url").toString()), ...identity.spoil };
    const signed = `${header}.${Buffer.from(JSON.stringify(claims)).toString("base64url")}`;
    reply.id_token = `${signed}.${sign("sha256", Buffer.from(signed), privateKey).toString("base64url")}`;
  });
  server.on("request", provider.callback());
  return identity;
}
