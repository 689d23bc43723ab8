package main

func plant(string) error { return nil }
