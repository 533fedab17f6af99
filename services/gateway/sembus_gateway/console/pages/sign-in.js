import { caller } from "../api.js";
import { useAction } from "../hooks.js";
import { Ask, Button, Field, submitting } from "../parts/controls.js";
import { Problem } from "../parts/layout.js";
import { html } from "../view.js";

// A token is kept only once the gateway has taken it, and only for this tab.
async function signIn(call, given) {
  const token = given.trim();
  if (/[“”‘’„«»]/.test(token)) throw new Error("The token has curly quotes in it. Paste it without them.");
  if (/[^!-~]/.test(token)) throw new Error("The token has a space or a character that no token has. Copy it again.");
  await call("caller", undefined, { token }).catch((error) => {
    const wrong = error.code === "unauthenticated" && !error.message.includes("SEMBUS_");
    throw wrong ? new Error("The gateway does not know this token. Check it, or ask an operator for yours.") : error;
  });
  sessionStorage.token = token;
}

export function SignIn({ reason, restart }) {
  const action = useAction((call, { token }) => signIn(call, token).then(restart), { onlyReads: true });
  return html`
    <main class="alone">
      <form class="card stack" onSubmit=${submitting(action.run)}>
        <h1>Sign in to sembus</h1>
        <${Field} label="Token" name="token" type="password" required autofocus
          hint=${html`Your agent's token from <code>SEMBUS_HTTP_TOKENS</code>, or its password from <code>sembus auth</code>.`} />
        <${Problem} error=${action.error ?? (reason && { message: reason })} />
        <${Button} type="submit" tone="primary" off=${action.busy}>Sign in<//>
      </form>
    </main>`;
}

export function Identity({ restart }) {
  const signOut = () => {
    sessionStorage.clear();
    restart();
  };
  const actAs = async (call, { agent }) => {
    await call("caller", undefined, { agent });
    sessionStorage.agent = agent;
    history.replaceState(null, ""); // stay on this page
    restart();
  };
  return html`
    <div id="identity">
      <span>${caller.trusting ? "Acting as" : "Signed in as"} <b>${caller.agent}</b>${caller.operator && ", operator"}</span>
      ${caller.trusting
        ? html`
          <${Ask} label="Change" title="Act as another agent" verb="Act as this agent" run=${actAs}>
            <${Field} label="Agent" name="agent" required pattern="[A-Za-z0-9_\\-]{1,64}"
              hint="This gateway has no tokens, and takes names on trust." />
          <//>`
        : html`<${Button} onClick=${signOut}>Sign out<//>`}
    </div>`;
}
