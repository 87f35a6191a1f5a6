export { type Accounts, Authenticator, CLUSTER_USER, LoginOverloadError } from './authenticator.ts';
export * from './login-throttle.ts';
export * from './login.ts';
export * from './scram.ts';
export { LoginError, MAX_PASSWORD_BYTES, MAX_USER_NAME_BYTES } from './tokens.ts';
